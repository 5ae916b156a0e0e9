import CPOSIX
import CUV

/// Why a connection could not be made or used.
package enum SocketError: Error, Equatable, CustomStringConvertible {
    case closed
    case timedOut
    /// This process or machine is out of descriptors, ports or socket memory.
    case exhausted
    case failed(String)

    init(code: Int32) {
        let isShortage = [UV_EMFILE, UV_ENFILE, UV_ENOBUFS, UV_ENOMEM].contains { $0.rawValue == code }
        self = isShortage ? .exhausted : .failed(String(cString: uv_strerror(code)))
    }

    /// For a library that has just failed and hides the system's error: `exhausted` if no socket can be opened.
    package init(diagnosing why: String) {
        let probe = shim_stream_socket(AF_INET)
        let isShortage = probe < 0 && SocketError(code: uv_translate_sys_error(shim_errno())).isExhaustion
        if probe >= 0 { CPOSIX.close(probe) }
        self = isShortage ? .exhausted : .failed(why)
    }

    /// The failure is overload on this side, and says nothing about the peer.
    package var isExhaustion: Bool { self == .exhausted }

    package var description: String {
        switch self {
        case .closed: "the connection closed"
        case .timedOut: "timed out"
        case .exhausted: "no descriptor or port is free"
        case .failed(let why): why
        }
    }
}
