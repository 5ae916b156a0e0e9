import Gateway
import Primitives
import Server

/// The overview, the man page and shell completions.
extension Command {
    static func overview(of commands: [Command]) -> String {
        """
        attestgate proves that each request comes from your genuine app on a genuine device.

        Commands:
        \(table(commands.map { [$0.name, $0.summary] }, indent: "  "))

        Run `attestgate COMMAND --help` for a command's options, or `attestgate --version`.
        """
    }

    static let manPage: Command = Command(name: "man", summary: "Print the man page") { _ in
        let escape = { (text: String) in text.replacing("-", with: "\\-") }
        say(
            ".TH ATTESTGATE 1 \"\" \"attestgate \(attestgateVersion)\"\n.SH NAME\nattestgate \\- mobile attestation gateway\n.SH COMMANDS"
        )
        for command in all {
            say(".SS \(escape(command.usage))\n\(escape(command.summary)).")
            for option in command.options { say(".TP\n.B \(escape(option.usage))\n\(escape(option.help)).") }
        }
        say(".SH SIGNALS\nSIGHUP reloads the policy, keys and certificates. SIGTERM drains and exits.")
        say(
            ".SH EXIT STATUS\n0 for success, 1 for a failure, 2 for a wrong command line, 3 when call gets no whole reply."
        )
    }

    static let completions: Command = Command(
        name: "completions", operands: ["SHELL"], summary: "Print completions for bash, zsh or fish"
    ) { arguments in
        switch arguments.operands[0] {
        case "bash": say(bashFunction + "\ncomplete -o default -F _attestgate attestgate")
        case "zsh":
            say("#compdef attestgate\nlocal -a choices\ncase \"${words[2,-1]} \" in")
            for (prefix, choices) in followers { say("  \"\(prefix)\"*) choices=(\(choices)) ;;") }
            say("esac\ncompadd -a choices || _files")
        case "fish":
            for (prefix, choices) in followers {
                say(
                    "complete -c attestgate -n 'string match -qr \"^\\S+ \(prefix)\(choices.hasPrefix("-") ? "" : "\\S*\\$")\" -- (commandline -cp)' -a '\(choices)'"
                )
            }
        default: throw UsageError("the shell must be bash, zsh or fish")
        }
    }

    /// What may follow each run of words, the longest runs first.
    private static var followers: [(prefix: String, choices: String)] {
        let names = all.map { $0.name.pieces(" ") }
        let groups = Set(names.filter { $0.count == 2 }.map { $0[0] }).sorted()
        return all.map { ($0.name + " ", ($0.options.map { "--" + $0.name } + ["--help"]).joined(separator: " ")) }
            + groups.map { group in (group + " ", names.filter { $0[0] == group }.map { $0[1] }.joined(separator: " "))
            }
            + [("", Set(names.map { $0[0] }).sorted().joined(separator: " "))]
    }

    private static var bashFunction: String {
        let cases = followers.map { "    \"\($0.prefix)\"*) choices=\"\($0.choices)\" ;;" }.joined(separator: "\n")
        return """
            _attestgate() {
              local choices word=${COMP_WORDS[COMP_CWORD]}
              case "${COMP_WORDS[*]:1:COMP_CWORD-1} " in
            \(cases)
              esac
              [[ $choices == -* && $word != -* ]] || mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
            }
            """
    }
}
