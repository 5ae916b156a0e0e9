import Gateway
import Policy

extension FuzzTarget {
    /// What is passed on is the header's own ids, and reads the same again.
    static var traceParent: FuzzTarget {
        let ids = "0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331"
        return FuzzTarget(name: "traceparent", seeds: ["00-\(ids)-01".bytes, "cc-\(ids)-00-more".bytes]) { bytes in
            guard let parent = TraceParent(bytes.slice) else { return false }
            try require(parent.header.bytes[2..<53] == bytes[2..<53], "the ids changed")
            try require(TraceParent(parent.header.slice) == parent, "it reads differently the second time")
            return true
        }
    }

    /// No part of a PIN is left in what names the key.
    static var pkcs11URI: FuzzTarget {
        let frame = """
            upstreams: {api: "http://127.0.0.1:9"}
            apps: {shop: {apple: {app_ids: [\(Simulation.appID)]}}}
            routes: [{path: /a}]
            session: {keys: ["pkcs11:${URI}"], upstream_keys: [upstream.pem]}
            """
        let seeds = ["token=a%20b;id=%01?pin-value=1234&module-path=/a.so", "object=a;pin-source=file:/pin"]
        return FuzzTarget(name: "pkcs11", seeds: seeds.map(\.bytes)) { bytes in
            let policy = try? Policy(yaml: frame.bytes, path: "policy.yaml") { _ in bytes.text }
            guard case .device(let uri, _) = policy?.session.keys.first else { return false }
            try require(!uri.key.contains("pin-value=") && !uri.key.contains("?"), "the key's name holds a setting")
            return true
        }
    }
}
