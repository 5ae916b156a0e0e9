import Net
import Primitives

/// Takes an HTTP/1.1 body out of its framing.
package struct BodyDecoder {
    private enum State {
        case sized(remaining: Int)
        case untilClose
        case chunkLine
        case chunk(remaining: Int)
        case chunkEnd
        case trailers(HeadParser)
        case done
        /// For good: what follows a framing error cannot be trusted to be anything.
        case failed(HTTPFault)
    }

    package static let maximumChunkLine: Int = 1024
    package static let maximumTrailers: Int = 16 << 10

    private var state: State

    package static func sized(_ length: Int) -> BodyDecoder {
        BodyDecoder(state: length == 0 ? .done : .sized(remaining: length))
    }
    package static func body(of request: RequestHead) -> BodyDecoder {
        request.hasBody ? request.contentLength.map(sized) ?? chunked : sized(0)
    }

    package static func body(of response: ResponseHead) -> BodyDecoder {
        guard response.hasBody else { return sized(0) }
        return response.contentLength.map(sized)
            ?? (response.headers.count(.transferEncoding) > 0 ? chunked : untilClose)
    }

    package static var chunked: BodyDecoder { BodyDecoder(state: .chunkLine) }
    package static var untilClose: BodyDecoder { BodyDecoder(state: .untilClose) }

    var isDone: Bool { if case .done = state { true } else { false } }
    var endsWithConnection: Bool { if case .untilClose = state { true } else { false } }

    /// The next part, or nil when `input` holds too little. `isAtEnd` says that the peer has closed in good order.
    package mutating func next(from input: inout ByteSlice, isAtEnd: Bool) throws(HTTPFault) -> BodyPart? {
        do { return try advance(&input, isAtEnd: isAtEnd) } catch {
            state = .failed(error)
            throw error
        }
    }

    private mutating func advance(_ input: inout ByteSlice, isAtEnd: Bool) throws(HTTPFault) -> BodyPart? {
        while true {
            switch state {
            case .failed(let fault):
                throw fault
            case .done:
                return .end(trailers: nil)
            case .untilClose:
                if !input.isEmpty { return .data(Self.take(input.count, from: &input)) }
                return isAtEnd ? .end(trailers: nil) : nil
            case .sized(let remaining):
                guard !input.isEmpty else { return nil }
                state = remaining > input.count ? .sized(remaining: remaining - input.count) : .done
                return .data(Self.take(remaining, from: &input))
            case .chunk(let remaining):
                guard !input.isEmpty else { return nil }
                state = remaining > input.count ? .chunk(remaining: remaining - input.count) : .chunkEnd
                return .data(Self.take(remaining, from: &input))
            case .chunkEnd:
                guard input.count >= 2 else { return nil }
                guard Self.take(2, from: &input) == [13, 10] else {
                    throw .malformed("a chunk is longer than its size")
                }
                state = .chunkLine
            case .chunkLine:
                guard let size = try Self.chunkSize(from: &input) else { return nil }
                if size > 0 { input = input.dropFirst(2) }
                state = size > 0 ? .chunk(remaining: size) : .trailers(HeadParser(limit: Self.maximumTrailers))
            case .trailers(var parser):
                let trailers = try parser.trailers(from: &input)
                state = trailers == nil ? .trailers(parser) : .done
                return trailers.map { .end(trailers: $0.fields.isEmpty ? nil : $0) }
            }
        }
    }

    private static func take(_ count: Int, from input: inout ByteSlice) -> ByteSlice {
        defer { input.removeFirst(min(count, input.count)) }
        return input.prefix(count)
    }

    /// Takes a chunk's size and extensions, and leaves the CRLF after them.
    private static func chunkSize(from input: inout ByteSlice) throws(HTTPFault) -> Int? {
        guard let feed = input.prefix(maximumChunkLine).indexOf(10) else {
            guard input.count < maximumChunkLine else { throw .malformed("a chunk's first line is too long") }
            return nil
        }
        let line = input[..<feed].dropLast()
        let digits = line.prefix { $0.hexValue != nil }
        let rest = line.dropFirst(digits.count)
        guard (1...15).contains(digits.count), input[feed - 1] == 13, rest.isFieldValue,
            rest.isEmpty || rest.trimmed.first?.is(";") == true
        else { throw .malformed("a chunk's size is invalid") }
        input = input[(feed - 1)...]
        return digits.reduce(0) { $0 << 4 | Int($1.hexValue ?? 0) }
    }
}
