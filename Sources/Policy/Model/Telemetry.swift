import Primitives

extension Policy {
    /// Where spans go. What is not set here may come from the environment.
    package struct Telemetry: Sendable {
        package var collector: HTTPURL?
        /// The share of requests that are traced, from 0 to 1.
        package var sample: Double?
        package var serviceName: String?
        /// The values are secrets.
        package var headers: [(name: String, value: String)] = []
    }
}
