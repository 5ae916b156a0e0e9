/// Takes every finished request, whatever became of it. It never waits or throws; when full, it drops and counts.
package protocol TelemetrySink: AnyObject {
    func take(_ record: borrowing RequestRecord, of context: RequestContext)
}
