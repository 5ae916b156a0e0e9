import Gateway
import Policy
import Primitives

/// One of the two bits that Apple keeps for each device and developer.
struct DeviceCheck: DeviceMemory {
    /// A phone is waiting, and enrols unchecked after this.
    private static let queryTimeout: TimeSpan = .seconds(2)
    /// Apple documents the first for a device whose bits were never set, and is seen to send the second.
    private static let neverSet: [String] = ["bit state not found", "failed to find bit state"]

    /// Apple says only that a token is short-lived.
    let tokenLifetime: TimeSpan = .days(1)
    let vendor: VendorGuard
    private let credentials: [String: AppleCredentials]
    private let dependencies: PlatformDependencies

    init(_ setup: AppleSetup, _ dependencies: PlatformDependencies) {
        credentials = setup.deviceCheckCredentials
        self.dependencies = dependencies
        vendor = VendorGuard(
            label: "device_check", name: "DeviceCheck", state: dependencies.state.apple.deviceCheck, dependencies)
    }

    private func bit(of app: String) -> Int? { dependencies.policy.app(named: app)?.apple?.deviceCheck?.bit }

    func isOn(for app: String) -> Bool { bit(of: app) != nil }

    /// Apple takes standard base64 on one line.
    func token(in fields: RequestFields, stated: String?) -> String? { stated?.wrappedBase64Decoded?.base64 }

    func isMarked(_ device: DeviceRecord) async throws(Failure) -> Bool? {
        try await call("query_two_bits", about: device, timeout: Self.queryTimeout) { reply throws(Failure) in
            if let value = reply.json["bit\(bit(of: device.app) ?? 0)"].bool { return value }
            // Any other 200, such as a proxy's page, must not count as a clean device.
            guard Self.neverSet.contains(where: { reply.body.text.lowercased().contains($0) }) else {
                throw .vendorOutage("bad_reply", "DeviceCheck's reply has no bits")
            }
            return false
        }
    }

    func setMark(_ isMarked: Bool, on device: DeviceRecord) async throws(Failure) {
        let bits = [JSON.Member("bit\(bit(of: device.app) ?? 0)", isMarked.json)]
        try await call("update_two_bits", about: device, adding: bits, timeout: .seconds(10)) { _ throws(Failure) in }
    }

    /// With no device token to send, a complaint about that shows that Apple took the key.
    var probes: [Probe] {
        credentials.keys.sorted().map { app in
            Probe("DeviceCheck key of \(app)") {
                let reply = try await send("validate_device_token", [], app: app, isDevelopment: false)
                guard reply.status == 400 || reply.status == 200, !reply.isBadRequest(about: "authorization", "time")
                else { throw Self.failure(of: reply) }
                guard reply.isBadRequest(about: "device token", "payload") else {
                    return .unproved("Apple answered \(reply.status), which says nothing about the key")
                }
                return .proved("Apple takes it")
            }
        }
    }

    private func call<Answer>(
        _ method: String, about device: DeviceRecord, adding bits: [JSON.Member] = [], timeout: TimeSpan,
        read: (VendorReply) throws(Failure) -> Answer
    ) async throws(Failure) -> Answer {
        try await vendor.call(for: device.app) { () async throws(Failure) in
            let members = [JSON.Member("device_token", (device.token ?? "").json)] + bits
            let reply = try await send(
                method, members, app: device.app, isDevelopment: device.isDevelopment, timeout: timeout)
            // Some report these words for a bad device token too, and no phone may start an outage. So ask without one.
            if reply.isBadRequest(about: "authorization") {
                let bare = try await send(
                    method, [], app: device.app, isDevelopment: device.isDevelopment, timeout: timeout)
                guard bare.isBadRequest(about: "authorization") else {
                    throw Failure(.evidenceInvalid, "400", "DeviceCheck takes the key, but not with this device token")
                }
            }
            guard reply.status == 200 else { throw Self.failure(of: reply) }
            return try read(reply)
        }
    }

    private func send(
        _ method: String, _ members: [JSON.Member], app: String, isDevelopment: Bool, timeout: TimeSpan = .seconds(10)
    ) async throws(Failure) -> VendorReply {
        let now = dependencies.clock()
        guard let key = credentials[app], let token = try? key.token(at: now) else {
            throw .vendorOutage("not_configured", "\(app) has no usable DeviceCheck key")
        }
        let usual = "https://api\(isDevelopment ? ".development" : "").devicecheck.apple.com"
        var body = JSON.object(members)
        body["transaction_id"] = Self.transactionID().json
        body["timestamp"] = now.milliseconds.json
        let reply = try await vendor.send(
            VendorRequest(
                url: (dependencies.policy.vendors.appleDeviceCheckURL?.origin ?? usual) + "/v1/" + method,
                headers: [("Authorization", "Bearer " + token), ("Content-Type", "application/json")],
                body: body.encoded, timeout: timeout))
        key.forgetToken(ifRefusedIn: reply)
        return reply
    }

    /// In the form of a UUID, as in Apple's examples.
    private static func transactionID() -> String {
        [4, 2, 2, 2, 6].map { Bytes.random($0).hex }.joined(separator: "-")
    }

    /// A client can bring about a 429 and most kinds of 400, so those are no outage.
    private static func failure(of reply: VendorReply) -> Failure {
        let said = "DeviceCheck answered \(reply.status) \(reply.body.text.clipped(to: 80))"
        return switch reply.status {
        case 400 where reply.isBadRequest(about: "authorization", "time"):
            .vendorOutage("400_gateway", "\(said); check team_id, key_id, the key and this host's clock")
        case 400: Failure(.evidenceInvalid, "400", said)
        case 401, 403: .vendorOutage("401", "\(said); check team_id, key_id and that the key has DeviceCheck")
        case 429: Failure(.vendorUnavailable, "429", said)
        default: .vendorOutage(reply.status >= 500 ? "5xx" : "other", said)
        }
    }
}
