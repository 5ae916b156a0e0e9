import TestSupport
import Testing

struct SigningQueueTests {
    private typealias Queue = SigningQueue<Int>
    private let timeout = Queue.timeout.milliseconds * 1000

    /// With the device busy since 0, and a full line behind it.
    private func fullQueue() -> (queue: Queue, started: [Int]) {
        var queue = Queue()
        var started: [Int] = []
        for job in 0..<10000 {
            guard queue.add(job, at: 0) else { break }
            if let next = queue.start(at: 0) { started.append(next.id) }
        }
        return (queue, started)
    }

    @Test func theDeviceAndTheLineAreBoundedAndServedInOrder() {
        var (queue, started) = fullQueue()
        let finished = [queue.finish(started[3]), queue.finish(started[3])]
        let next = [queue.start(at: 1)?.job, queue.start(at: 1)?.job]
        #expect(started.count == Queue.width && finished == [3, nil] && next == [Queue.width, nil])
        let rest = [queue.removeAll().count, queue.removeAll().count]
        #expect(rest == [Queue.width + Queue.capacity - 1, 0])
    }

    @Test func aDeviceThatOwesAnAnswerIsStalled() {
        let queue = fullQueue().queue
        #expect(!queue.isStalled(at: timeout) && queue.isStalled(at: timeout + 1))
    }

    @Test func aLongLineBehindAWorkingDeviceIsNoStall() {
        var (queue, started) = fullQueue()
        for id in started {
            _ = queue.finish(id)
            _ = queue.start(at: timeout)
        }
        let hasRoom = queue.add(-1, at: timeout)
        let overdue = queue.removeOverdue(at: timeout + 1)
        #expect(hasRoom && !queue.isStalled(at: timeout + 1))
        #expect(overdue == Array(2 * Queue.width..<Queue.width + Queue.capacity))
    }
}
