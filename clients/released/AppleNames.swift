// The names of the first release that need Apple's SDK. It must compile unchanged.
import AttestGateClient

func launch(_ configuration: Configuration) -> [AttestGate] {
    [
        AttestGate.start(configuration), AttestGate.start(configuration, accessGroup: "group"),
        AttestGate(configuration, platform: .device()), AttestGate(configuration, platform: Platform.device(accessGroup: "group")),
    ]
}
