import Policy
import Store

/// One loop's adapters.
package final class PlatformAdapters {
    package let all: [any PlatformAdapter]

    package init(_ all: [any PlatformAdapter]) { self.all = all }

    func adapter(named name: String) throws(Failure) -> any PlatformAdapter {
        guard let found = all.first(where: { $0.platform.rawValue == name }) else {
            let names = all.map(\.platform.rawValue).joined(separator: ", ")
            throw Failure(.requestMalformed, "body", "expected one of the platforms \(names)")
        }
        return found
    }

    package func adapter(for install: Install) throws(Failure) -> any PlatformAdapter {
        guard let found = try? adapter(named: install.platform) else { throw .unknownInstall }
        return found
    }

    /// Nil where the install's app has none on its platform.
    package func deviceMemory(of install: Install) -> (any DeviceMemory)? {
        deviceMemory(app: install.app, platform: install.platform)
    }

    package func deviceMemory(app: String, platform: String) -> (any DeviceMemory)? {
        (try? adapter(named: platform))?.deviceMemory.flatMap { $0.isOn(for: app) ? $0 : nil }
    }

}
