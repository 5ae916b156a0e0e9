import Gateway
import Operations
import Policy
import Primitives
import Server

extension Command {
    static let test: Command = Command(
        name: "test", operands: ["FILE"],
        summary: "Run a file of cases against a policy, with no network, store or secrets", options: [.policy]
    ) { arguments in
        let reader = PolicyReader()
        let policy = try reader.policyWithoutSecrets(at: arguments.required("policy")).policy
        var files = reader.files()
        let persisted = PersistedOperations(policy.routes, files: &files)
        guard files.errors.isEmpty else { throw files.errors }
        let path = arguments.operands[0]
        let cases = try PolicyCase.all(
            in: File.readDecoded(path, limit: Policy.maximumFileSize), path: path, for: policy,
            environment: environmentVariable)

        let runner = CaseRunner(policy, persisted: persisted, at: .now)
        var failed = 0
        for test in cases {
            guard let mismatch = await runner.mismatch(in: test) else {
                say("ok    \(test.name.printable)")
                continue
            }
            failed += 1
            say("FAIL  \(test.name.printable)\n      \(test.position): \(mismatch)")
        }
        say("\(cases.count - failed) passed, \(failed) failed")
        if failed > 0 { throw Failed() }
    }
}
