// From the manual of the first release. It must compile unchanged.
import AttestGateClient

let gate = AttestGate.start(Configuration(gateway: URL(string: "https://api.example.com")!))

func loadItems() async throws -> Data {
    try await gate.data(for: URLRequest(url: URL(string: "https://api.example.com/items")!)).0
}

func pay(_ payment: URLRequest, askForSecondFactor: () async throws -> Void) async throws {
    do {
        _ = try await gate.data(for: payment, attested: true)
    } catch AttestGateError.stepUpRequired {
        try await askForSecondFactor()
        _ = try await gate.data(for: payment, attested: true)
    }
}

func uploadLater(_ upload: URLRequest, file: URL, in background: URLSession) async throws {
    var upload = upload
    for (name, value) in try await gate.grant(for: upload) { upload.setValue(value, forHTTPHeaderField: name) }
    background.uploadTask(with: upload, fromFile: file).resume()
}
