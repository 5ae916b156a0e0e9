import Gateway
import Policy
import Primitives

/// One of the three bits that Play keeps for each device and developer. Every verdict carries them.
struct DeviceRecall: DeviceMemory {
    /// Google takes an integrity token for a write for this long.
    let tokenLifetime: TimeSpan = .days(14)
    /// Apart from the one for decodes, so that trouble with writes starts no outage grace.
    let vendor: VendorGuard
    private let access: [String: AndroidSetup.PlayAccess]
    private let service: PlayService
    private let policy: Policy

    init(_ access: [String: AndroidSetup.PlayAccess], _ dependencies: PlatformDependencies) {
        self.access = access
        policy = dependencies.policy
        service = PlayService(dependencies)
        vendor = VendorGuard(
            label: "device_recall", name: "Google", state: dependencies.state.android.deviceRecall, dependencies)
    }

    func isOn(for app: String) -> Bool { policy.app(named: app)?.android?.recallBit != nil }

    func token(in fields: RequestFields, stated: String?) -> String? { try? fields.optionalText("integrity_token") }

    func isMarked(_ device: DeviceRecord) async throws(Failure) -> Bool? { nil }

    func setMark(_ isMarked: Bool, on device: DeviceRecord) async throws(Failure) {
        guard let android = policy.app(named: device.app)?.android, let bit = android.recallBit,
            let source = access[device.app]?.credentials
        else { throw .vendorOutage("not_configured", "\(device.app) has no usable `service_account`") }
        // A bit that is left out stays as it is.
        let name = "bit" + bit.rawValue.prefix(1).uppercased() + bit.rawValue.dropFirst()
        let body = JSON.of(["integrityToken": device.token, "newValues": [name: isMarked]])
        try await vendor.call(for: android.package) { () async throws(Failure) in
            try await service.writeDeviceRecall(body, package: android.package, source)
        }
    }
}
