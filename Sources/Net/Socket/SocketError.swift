import CUV

/// Why a connection could not be made or used.
package enum SocketError: Error, Equatable, CustomStringConvertible {
    case closed
    case timedOut
    case failed(String)

    init(code: Int32) { self = .failed(String(cString: uv_strerror(code))) }

    package var description: String {
        switch self {
        case .closed: "the connection closed"
        case .timedOut: "timed out"
        case .failed(let why): why
        }
    }
}
