import CPOSIX
import Primitives

/// The install that `call` keeps between runs, so that each does not enrol, and a step-up lasts.
struct KeptInstall {
    let key: PrivateKey
    let token: String
    let renewAt: Timestamp

    /// One file for each gateway and credential. Nil for a user with no home.
    static func path(for origin: String, credential: String) -> String? {
        let variable = { (name: String) in environmentVariable(name).flatMap { $0.hasPrefix("/") ? $0 : nil } }
        let directory = variable("XDG_STATE_HOME") ?? variable("HOME").map { $0 + "/.local/state" }
        return directory.map { "\($0)/attestgate/\("\(origin) \(credential)".sha256.prefix(8).hex).json" }
    }

    /// Where nothing can be written, the next run enrols again.
    func save(at path: String) {
        for slash in path.indices.dropFirst() where path[slash] == "/" {
            try? File.makeDirectory(String(path[..<slash]))
        }
        let json = JSON.of(["key": key.pem, "token": token, "renew_at": renewAt])
        let draft = path + "." + Bytes.random(8).hex
        if (try? File.create(draft, json.encoded, secret: true)) == nil || rename(draft, path) != 0 {
            File.remove(draft)
        }
    }
}

extension KeptInstall {
    /// Nil if the file is absent or damaged, or another user could have written it.
    init?(at path: String) {
        guard (try? File(reading: path))?.isPrivate == true, let json = try? JSON(parsing: File.read(path)),
            let key = try? PrivateKey(pem: json["key"].string?.bytes ?? []), let token = json["token"].string,
            let renewAt = json["renew_at"].string.flatMap({ Timestamp(rfc3339: $0) })
        else { return nil }
        self.init(key: key, token: token, renewAt: renewAt)
    }
}
