import CPOSIX
import FuzzTargets

private typealias Callback = @convention(c) (UnsafePointer<UInt8>?, Int) -> Int32

@_silgen_name("LLVMFuzzerRunDriver")
private func runLibFuzzer(
    _ count: UnsafeMutablePointer<Int32>,
    _ arguments: UnsafeMutablePointer<UnsafeMutablePointer<UnsafeMutablePointer<CChar>?>>, _ callback: Callback
) -> Int32

/// Hands one target to libFuzzer. `scripts/fuzz` builds it, and names the directory, the target and the time.
@main
private enum Fuzzer {
    /// No input may take more of the processor than this.
    static let longestInput: Int = 1_000_000
    static let stopAt: Int = (environmentVariable("FUZZ_SECONDS").flatMap { Int($0) } ?? 600) * 1_000_000
    nonisolated(unsafe) static var target: FuzzTarget?

    static func main() throws {
        let directory = environmentVariable("FUZZ_DIRECTORY") ?? "."
        // Kept, so that the corpus of an earlier run still verifies.
        let saved = directory + "/simulation"
        if !File.exists(saved) { try Simulation().save(to: saved, vendors: "http://127.0.0.1:9") }
        let all = try FuzzTarget.all(in: Simulation(from: saved))
        guard let chosen = all.first(where: { $0.name == environmentVariable("FUZZ_TARGET") }) else {
            return print(all.map(\.name).joined(separator: "\n"))
        }
        for (number, seed) in chosen.seeds.enumerated() {
            File.remove("\(directory)/\(chosen.name)/corpus/seed-\(number)")
            try File.create("\(directory)/\(chosen.name)/corpus/seed-\(number)", seed)
        }
        target = chosen
        var count = CommandLine.argc
        var arguments = CommandLine.unsafeArgv
        exit(runLibFuzzer(&count, &arguments) { Fuzzer.test(Bytes(UnsafeBufferPointer(start: $0, count: $1))) })
    }

    static func test(_ input: Bytes) -> Int32 {
        let start = processorMicroseconds()
        do { _ = try target?.accepts(input) } catch { fatalError("\(error)") }
        let end = processorMicroseconds()
        if end - start > longestInput { fatalError("one input took \((end - start) / 1000) ms") }
        // Processor time, so that a busy machine does not shorten the run. libFuzzer ends in good order on this signal.
        if end > stopAt { raise(SIGUSR1) }
        return 0
    }
}
