/// Why a server ended a whole connection, with no request to answer.
package enum ConnectionFault: String, Sendable, CaseIterable {
    /// The server is full, and so is its room for connections that are told so.
    case connectionLimit = "connection_limit"
    /// The server is full, and this address held the most connections when another needed one.
    case evicted
    /// The memory for clients' bytes is used up, and this address held the most of it.
    case bufferLimit = "buffer_limit"
    /// Only proxies may connect, and this peer is none.
    case untrustedProxy = "untrusted_proxy"
    case proxyHeader = "proxy_header"
    case tls
    /// The PROXY header, the TLS handshake or the HTTP/2 preface took too long.
    case handshakeTimeout = "handshake_timeout"
    /// The client reset too many streams, or had too many reset.
    case http2Resets = "http2_resets"
    /// Too many CONTINUATION or unread frames, or a head far past its limit.
    case http2Limit = "http2_limit"
    case http2Protocol = "http2_protocol"
}
