import class AttestGateClient.AttestGate
import struct AttestGateClient.Configuration
import protocol AttestGateClient.RequestInterceptor
import enum AttestGateClient.State

typealias Imported = (AttestGate, Configuration, any RequestInterceptor, State)
