import Gateway
import HTTP
import Policy
import Primitives

/// What a client with no token seems to be. Anyone can send any `User-Agent`, so this is only counted.
enum UserAgentKind: String, CaseIterable {
    case androidApp = "android_app"
    case appleApp = "apple_app"
    case flutterApp = "flutter_app"
    case healthCheck = "health_check"
    case browser, bot, script, other
    case absent = "none"

    private static let maximumSize: Int = 256
    /// In lower case, with `_` for a space. The first kind with a word in the text wins.
    private static let words: [(kind: UserAgentKind, words: [Bytes])] = [
        (UserAgentKind.healthCheck, "kube-probe healthcheck health-check googlehc uptime pingdom blackbox"),
        (.bot, "bot/ bot; bot- crawler spider +http"), (.browser, "mozilla/"), (.flutterApp, "dart/"),
        (.androidApp, "okhttp dalvik android cronet"),
        (.appleApp, "cfnetwork alamofire iphone ipad (ios _ios grpc-swift"),
        (.script, "curl wget python go-http java apache-http node undici axios ruby php guzzle postman httpie grpc-"),
    ].map { ($0.0, $0.1.pieces(" ").map { $0.replacing("_", with: " ").bytes }) }

    /// By first byte, so that one pass over the text finds them all.
    private static let index: [[(rank: Int, word: Bytes)]] = (0...255 as ClosedRange<UInt8>).map { byte in
        words.enumerated().flatMap { rank, entry in entry.words.filter { $0[0] == byte }.map { (rank: rank, word: $0) }
        }
    }

    init(_ header: ByteSlice?) {
        let text = (header ?? []).prefix(Self.maximumSize).map { $0.isLetter ? $0 | 0x20 : $0 }
        var best = Self.words.count
        for start in text.indices {
            for (rank, word) in Self.index[Int(text[start])] where rank < best && text[start...].starts(with: word) {
                best = rank
            }
        }
        self = text.isEmpty ? .absent : best < Self.words.count ? Self.words[best].kind : .other
    }

    /// Nil unless the request proved nobody, and was refused for that or would have been.
    init?(refusedWith failure: Failure?, _ record: borrowing RequestRecord, _ context: RequestContext) {
        guard failure?.isVerdict == true, record.installID == nil, record.principal == nil else { return nil }
        self.init(context.request.headers["user-agent"])
    }
}
