// None of these names is ambiguous beside AttestGateKit.
import Alamofire
import AttestGateKit
import Store
import SwiftUI
import Transport

typealias Own = (Cart, Courier, Session, Request, any RequestInterceptor, GatingInterceptor, SigningInterceptor)
typealias Common = (State, Configuration, Platform, Next, Refusal, HTTPTransport, URLSessionTransport)
typealias Rarer = (SessionKeys, InstallStorage, Timekeeper, SystemTime)

func state(of gate: AttestGate) async -> AttestGateState { await gate.state }
