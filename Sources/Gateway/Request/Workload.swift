/// One loop's requests in flight, as a gateway that is about to stop needs to know them: which will end, and which are
/// streams that may never do so.
package final class Workload {
    /// Those that began before the last `mark`, and have neither ended nor become streams.
    package private(set) var marked: Int = 0
    private var unmarked: Int = 0
    private var marks: Int = 0
    private var streams: [ObjectIdentifier: (context: RequestContext, marks: Int)] = [:]

    package init() {}

    package func mark() {
        marked += unmarked
        unmarked = 0
        marks += 1
    }

    /// Those that began before the last `mark`. A later one may be a short gRPC call.
    package func cutMarkedStreams() {
        for stream in streams.values where stream.marks < marks { stream.context.exchange.abort() }
    }

    func begin(_ context: RequestContext) {
        context.work = .finite(marks: marks)
        unmarked += 1
    }

    func becomeStream(_ context: RequestContext) {
        guard case .finite(let marks) = context.work else { return }
        end(context)
        context.work = .stream
        streams[ObjectIdentifier(context)] = (context, marks)
    }

    func end(_ context: RequestContext) {
        switch context.work {
        case .none: break
        case .finite(let begun): if begun == marks { unmarked -= 1 } else { marked -= 1 }
        case .stream: streams[ObjectIdentifier(context)] = nil
        }

    }

    enum Place {
        case finite(marks: Int)
        case stream
    }
}
