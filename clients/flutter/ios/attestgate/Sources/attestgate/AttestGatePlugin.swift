import Flutter

/// Flutter's way into the bridge.
public final class AttestGatePlugin: NSObject, FlutterPlugin {
    /// Flutter calls this at launch.
    public static func register(with registrar: any FlutterPluginRegistrar) {
        let channel = FlutterMethodChannel(name: "attestgate", binaryMessenger: registrar.messenger())
        registrar.addMethodCallDelegate(AttestGatePlugin(), channel: channel)
    }

    /// Answers one call from Dart.
    public func handle(_ call: FlutterMethodCall, result: @escaping FlutterResult) {
        let method = call.method
        let fields = call.arguments as? [String: String] ?? [:]
        // Flutter calls on the main thread, which is where the result is given.
        nonisolated(unsafe) let result = result
        Task { @MainActor in
            do { result(try await AttestGateBridge.shared.call(method, fields)) } catch {
                result(FlutterError(code: "attestgate", message: "\(error)", details: nil))
            }
        }
    }
}
