import HTTP
import Primitives
import Synchronization

/// The bits that Apple's DeviceCheck and Play's device recall keep for each device.
package final class MockDeviceMemory: Sendable {
    package struct State: Sendable {
        /// By device, and then by the bit's name on the wire.
        package var bits: [String: [String: Bool]] = [:]
        /// What DeviceCheck says, with status 200, of a device whose bits were never set.
        package var neverSetText: String = "Failed to find bit state"
    }

    /// The member of a sealed verdict that names the device to the mock. It is taken out as the verdict is decoded.
    static let deviceMember: String = "simulatedDevice"
    private static let maximumDevices: Int = 100_000
    private static let appleBits: [String] = ["bit0", "bit1"]
    private static let playBits: [String] = ["bitFirst", "bitSecond", "bitThird"]

    private let state: Mutex<State> = Mutex(State())

    package func with<Value: Sendable>(_ body: (inout State) -> Value) -> Value { state.withLock { body(&$0) } }

    /// What `DCDevice` would give on that device: another token each time.
    package static func deviceCheckToken(of device: String) -> String { "\(device):\(Bytes.random(16).hex)".base64 }

    /// The caller's JWT has been checked.
    func answerDeviceCheck(path: String, _ body: JSON, at now: Timestamp) -> Response {
        func text(_ status: Int, _ text: String) -> Response {
            Response(status: status, type: "text/plain", body: text.bytes)
        }
        guard let device = body["device_token"].string?.base64Decoded?.text.cut(at: ":")?.before else {
            return text(400, "Missing or badly formatted device token")
        }
        guard body["transaction_id"].string != nil, abs((body["timestamp"].int ?? 0) / 1000 - now.seconds) < 3600 else {
            return text(400, "Bad Timestamp")
        }
        if path.hasSuffix("/update_two_bits") { write(Self.appleBits, of: body, on: device) }
        guard path.hasSuffix("/query_two_bits") else { return Response(status: 200) }
        guard let bits = with({ $0.bits[device] }) else { return text(200, with(\.neverSetText)) }
        return Response(
            json: .of([
                "bit0": bits["bit0"] ?? false, "bit1": bits["bit1"] ?? false,
                "last_update_time": String(now.description.prefix(7)),
            ]))
    }

    /// Puts the device's bits into a verdict that is being decoded.
    func addRecall(to verdict: inout JSON) {
        guard let device = verdict[Self.deviceMember].string else { return }
        verdict[Self.deviceMember] = .null
        let bits = with { $0.bits[device] ?? [:] }
        let values = JSON.object(Self.playBits.map { JSON.Member($0, (bits[$0] ?? false).json) })
        verdict["deviceIntegrity"]["deviceRecall"] = .of(["values": values, "writeDates": JSON.object([])])
    }

    func writeRecall(_ values: JSON, by verdict: JSON) throws {
        guard let device = verdict[Self.deviceMember].string else { throw Malformed("the device has no recall") }
        write(Self.playBits, of: values, on: device)
    }

    /// A bit that is left out stays as it is.
    private func write(_ names: [String], of values: JSON, on device: String) {
        with { state in
            guard state.bits.count < Self.maximumDevices || state.bits[device] != nil else { return }
            for name in names { if let value = values[name].bool { state.bits[device, default: [:]][name] = value } }
        }
    }
}
