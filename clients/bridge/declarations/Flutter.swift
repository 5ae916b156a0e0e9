// Only what the plugin calls, for type checking without Flutter.
@_exported import Foundation

public typealias FlutterResult = (Any?) -> Void

public protocol FlutterBinaryMessenger {}

public protocol FlutterPlugin {
    static func register(with registrar: any FlutterPluginRegistrar)
    func handle(_ call: FlutterMethodCall, result: @escaping FlutterResult)
}

public protocol FlutterPluginRegistrar {
    func messenger() -> any FlutterBinaryMessenger
    func addMethodCallDelegate(_ delegate: any FlutterPlugin, channel: FlutterMethodChannel)
}

public class FlutterMethodChannel {
    public init(name: String, binaryMessenger: any FlutterBinaryMessenger) {}
}

public class FlutterMethodCall {
    public var method: String { fatalError() }
    public var arguments: Any? { fatalError() }
}

public class FlutterError {
    public init(code: String, message: String?, details: Any?) {}
}
