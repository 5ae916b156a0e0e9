extension Bundle {
    /// Whether this is an extension that cannot attest. A WatchKit extension is its app's only code, and can.
    var needsApp: Bool {
        let point = (object(forInfoDictionaryKey: "NSExtension") as? [String: Any])?["NSExtensionPointIdentifier"]
        return isExtension && point as? String != "com.apple.watchkit"
    }

    /// The app that holds this extension, or else this bundle.
    var app: Bundle {
        guard isExtension, let end = bundlePath.range(of: ".app/", options: .backwards) else { return self }
        return Bundle(path: String(bundlePath[..<end.upperBound].dropLast())) ?? self
    }

    private var isExtension: Bool { bundlePath.hasSuffix(".appex") }
}
