import TestSupport
import Testing

struct ArgumentTests {
    @Test func aKeyOnTheCommandLineIsNotRepeated() async throws {
        let pem = simulation.sessionKey.pem
        let line = pem.pieces("\n")[1]
        let results = [
            try await attestgate("check", pem), try await attestgate("check", "--policy", pem),
            try await attestgate("installs", "show", "id", line),
            try await attestgate("inspect", "key-attestation", "file", "--at", line),
        ]
        for result in results {
            #expect(result.status != 0 && result.errors.contains("looks like a key"), "\(result.errors)")
            #expect(!(result.output + result.errors).contains(line.suffix(20)))
        }
    }
}
