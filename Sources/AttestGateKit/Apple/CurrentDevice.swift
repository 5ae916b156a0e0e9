#if canImport(DeviceCheck)
    import Security

    extension AttestGateDevice {
        static var current: AttestGateDevice {
            let system = ProcessInfo.processInfo.operatingSystemVersion
            let patch = system.patchVersion > 0 ? ".\(system.patchVersion)" : ""
            return AttestGateDevice(
                manufacturer: "Apple", model: modelIdentifier(),
                osVersion: "\(system.majorVersion).\(system.minorVersion)\(patch)")
        }
    }

    /// On a Mac, `hw.machine` names only the processor.
    private func modelIdentifier() -> String {
        #if os(macOS) || targetEnvironment(macCatalyst)
            let name = "hw.model"
        #else
            let name = "hw.machine"
        #endif
        var text = [UInt8](repeating: 0, count: 64)
        var size = text.count
        guard sysctlbyname(name, &text, &size, nil, 0) == 0 else { return "" }
        return String(decoding: text.prefix { $0 != 0 }, as: UTF8.self)
    }
#endif
