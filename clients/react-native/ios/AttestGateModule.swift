import ExpoModulesCore

/// Expo's way into the bridge.
public final class AttestGateModule: Module {
    /// What scripts can call.
    public func definition() -> ModuleDefinition {
        Name("AttestGate")
        AsyncFunction("callBridge") { (method: String, fields: [String: String]) async throws -> [String: String] in
            try await AttestGateBridge.shared.call(method, fields)
        }
    }
}
