import HTTP
import Net
import Primitives

/// Stands where a relay expects a client, and writes the reply to standard output as it arrives.
final class ReplyPrinter: Exchange {
    let request: RequestHead
    let peer: IPAddress = IPAddress(bytes: [127, 0, 0, 1])!
    let isSecure: Bool = false
    var onHangUp: (() -> Void)?
    /// Why the output could not be written.
    private(set) var fault: (any Error)?
    private let includesHead: Bool
    private var lastByte: UInt8 = 10

    init(for request: RequestHead, includesHead: Bool) {
        self.request = request
        self.includesHead = includesHead
    }

    func begin(_ head: ResponseHead) {
        guard includesHead, head.status >= 200 else { return }
        let length = head.contentLength.map { ["Content-Length: \($0)"] } ?? []
        let lines = ["HTTP/1.1 \(head.status)"] + head.headers.pairs.map { "\($0.name): \($0.value)" } + length
        write((lines.map(\.printable).joined(separator: "\r\n") + "\r\n\r\n").slice)
    }

    func write(_ bytes: ByteSlice) {
        guard fault == nil else { return }
        lastByte = bytes.last ?? lastByte
        do { try File.standardOutput.write(bytes) } catch { fault = error }
    }

    /// Only a terminal gets a byte that the API did not send.
    func end(trailers: Headers?) { if lastByte != 10, File.standardOutput.isTerminal { write([10]) } }

    func flush() throws { if let fault { throw fault } }
    func flushSoon() -> Bool { fault == nil }
    func poll() -> BodyPart? { .end(trailers: nil) }
    func awaitBody(until deadline: Deadline) -> Bool { true }
    func abort() {}
    func interruptRead() {}
}
