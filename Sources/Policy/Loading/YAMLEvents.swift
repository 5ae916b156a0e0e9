import CYAML
import Primitives

/// libyaml's parser behind a safe surface. It reads UTF-8 and, after a byte order mark, UTF-16.
final class YAMLEvents {
    enum Event {
        case scalar(String, isPlain: Bool)
        case alias(String)
        case listStart, mapStart, end
        case documentStart, streamEnd, other
    }

    struct SyntaxError: Error {
        let problem: String
        let context: String
        let position: Position
    }

    private let file: String
    private let text: UnsafeMutableBufferPointer<UInt8>
    private let parser: UnsafeMutablePointer<yaml_parser_t> = .allocate(capacity: 1)

    init(_ bytes: Bytes, file: String) {
        self.file = file
        text = .allocate(capacity: max(1, bytes.count))
        _ = text.initialize(from: bytes)
        yaml_parser_initialize(parser)
        yaml_parser_set_input_string(parser, text.baseAddress, bytes.count)
    }

    deinit {
        yaml_parser_delete(parser)
        parser.deallocate()
        text.deallocate()
    }

    func next() throws(SyntaxError) -> (event: Event, position: Position, anchor: String?) {
        var raw = yaml_event_t()
        guard yaml_parser_parse(parser, &raw) == 1 else { throw failure }
        defer { yaml_event_delete(&raw) }
        func name(_ pointer: UnsafeMutablePointer<yaml_char_t>?) -> String? { pointer.map { String(cString: $0) } }
        let at = position(raw.start_mark)
        switch raw.type {
        case YAML_SCALAR_EVENT:
            let scalar = raw.data.scalar
            let value = String(decoding: UnsafeBufferPointer(start: scalar.value, count: scalar.length), as: UTF8.self)
            return (.scalar(value, isPlain: scalar.style == YAML_PLAIN_SCALAR_STYLE), at, name(scalar.anchor))
        case YAML_ALIAS_EVENT: return (.alias(name(raw.data.alias.anchor) ?? ""), at, nil)
        case YAML_SEQUENCE_START_EVENT: return (.listStart, at, name(raw.data.sequence_start.anchor))
        case YAML_MAPPING_START_EVENT: return (.mapStart, at, name(raw.data.mapping_start.anchor))
        case YAML_SEQUENCE_END_EVENT, YAML_MAPPING_END_EVENT: return (.end, at, nil)
        case YAML_DOCUMENT_START_EVENT: return (.documentStart, at, nil)
        case YAML_STREAM_END_EVENT, YAML_NO_EVENT: return (.streamEnd, at, nil)
        default: return (.other, at, nil)
        }
    }

    private func position(_ mark: yaml_mark_t) -> Position {
        Position(file: file, line: mark.line + 1, column: mark.column + 1)
    }

    private var failure: SyntaxError {
        let state = parser.pointee
        let problem = state.problem.map { String(cString: $0) } ?? "unreadable"
        guard state.error == YAML_READER_ERROR else {
            return SyntaxError(
                problem: problem, context: state.context.map { String(cString: $0) } ?? "",
                position: position(state.problem_mark))
        }
        // An encoding error comes with a byte offset only.
        let lines = text.prefix(state.problem_offset).split(separator: 10, omittingEmptySubsequences: false)
        return SyntaxError(
            problem: problem, context: "encoding",
            position: Position(file: file, line: lines.count, column: (lines.last?.count ?? 0) + 1))
    }
}
