/// Which builds of an app on one platform are served, and how many of its installs attest at all.
package struct Release: Sendable {
    var minVersion: Version?
    /// The share of installations, in percent, that may call the platform.
    package var rollout: Int = 100
}

extension App {
    /// Its settings on each platform that has builds, with the names by which a client may know itself there.
    package var releases: [(platform: Platform, identifiers: [String], release: Release)] {
        let ofApple = apple.map {
            (Platform.apple, $0.appIDs + $0.appIDs.compactMap { $0.cut(at: ".")?.after }, $0.release)
        }
        let ofAndroid = android.map { (Platform.android, [$0.package], $0.release) }
        let ofWeb = web.map { (Platform.web, $0.origins, $0.release) }
        return [ofApple, ofAndroid, ofWeb].compactMap { $0 }
    }
}

extension Policy {
    /// The rollout of the app that a client names. Where that could be several, none is paused for another's sake.
    package func rollout(ofApp identifier: String?, on platform: String?) -> Int {
        let possible = apps.flatMap(\.releases).filter { candidate in
            candidate.platform.rawValue == platform ?? candidate.platform.rawValue
                && (identifier.map(candidate.identifiers.contains) ?? true)
        }
        return possible.map(\.release.rollout).max() ?? 100
    }

    /// The name under which the app that a client names may enrol without evidence. A client need not name the only one.
    package func unattestedApp(for identifier: String?) -> String? {
        apps.first { app in
            guard app.takesUnattested else { return false }
            guard let identifier else { return apps.count == 1 }
            return app.name == identifier || app.releases.contains { $0.identifiers.contains(identifier) }
        }?.name
    }
}
