import CPOSIX
import Gateway
import Policy
import Primitives
import Server

extension Command {
    static let all: [Command] =
        [
            [serve, demo, initialize, check, test, explain, impact, search, audit], inspect, installs, userActions,
            abuse, fleet,
            [keygen, apiKey, account, debugCredential], [call], simulate, [load, completions, manPage],
        ].flatMap { $0 }
}

@main
struct Main {
    static func main() async {
        PacificTime.select()
        let words = CommandLine.arguments.dropFirst().drop { $0 == "help" }
        let wantsHelp =
            CommandLine.arguments.dropFirst().first == "help" || words.contains("--help") || words.contains("-h")
        if words.first == SigningHelper.command { exit((try? SigningHelper.run()) == nil ? 1 : 0) }
        if words.first == "--version" || words.first == "version" { return say("attestgate \(attestgateVersion)") }
        guard let command = Command.all.first(where: { words.starts(with: $0.name.pieces(" ")) }) else {
            exit(explainUnknown(words.first, wantsHelp: wantsHelp))
        }
        if wantsHelp { return say(command.help) }
        do {
            try await command.run(Arguments(words.dropFirst(command.name.pieces(" ").count), for: command))
        } catch let error as UsageError {
            complain(
                "attestgate \(command.name): \(error)\nUsage: \(command.usage)\nSee `attestgate \(command.name) --help`."
            )
            exit(2)
        } catch let error as BrokenPipe where error.path == File.standardOutput.path {
            // Quietly, and with the status of a program that SIGPIPE ended.
            exit(141)
        } catch {
            if !(error is Failed) { complain(error is PolicyError ? "\(error)" : "attestgate: \(error)") }
            exit((error as? Failed)?.status ?? 1)
        }
        exit(0)
    }

    /// Skips exit handlers: OpenSSL's would free what the loops' threads may still be using.
    private static func exit(_ status: Int32) -> Never { _exit(status) }

    private static func explainUnknown(_ word: String?, wantsHelp: Bool) -> Int32 {
        let group = Command.all.filter { $0.name.pieces(" ").first == word }
        if let word, group.isEmpty, !word.hasPrefix("-") {
            let guess = word.nearest(in: Command.all.map { $0.name.pieces(" ")[0] })
            complain(
                "attestgate: unknown command \(word.redacted); "
                    + (guess.map { "did you mean \($0)?" } ?? "see `attestgate --help`"))
            return 2
        }
        (wantsHelp ? say : complain)(Command.overview(of: group.isEmpty ? Command.all : group))
        return wantsHelp ? 0 : 2
    }
}
