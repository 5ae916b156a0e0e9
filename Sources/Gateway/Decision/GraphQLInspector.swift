import GraphQL
import HTTP
import Policy
import Primitives

/// The persisted documents that a policy's routes name, by path. All loops share them.
package struct PersistedOperations: Sendable {
    private var documents: [String: PersistedDocuments] = [:]

    package init(_ routes: RouteTable, files: inout FileLoader) {
        for file in routes.all.compactMap(\.graphQL?.persisted) where documents[file.path] == nil {
            documents[file.path] = files.read(file, fix: "give Apollo's manifest, or a JSON map from id to document") {
                try PersistedDocuments(json: $0.text)
            }
        }
    }

    package func documents(of route: Route) -> PersistedDocuments? {
        route.graphQL?.persisted.flatMap { documents[$0.path] }
    }
}

/// Finds the root fields that a request on a route with GraphQL rules would run.
package final class GraphQLInspector {
    /// So much of an upload that is too large to hold is read before it is judged.
    private static let startOfUpload: Int = 64 << 10

    private let persisted: PersistedOperations
    private let bodies: BodyReader
    private let recent: RecentDocuments = RecentDocuments()

    package init(persisted: PersistedOperations, bodies: BodyReader) {
        self.persisted = persisted
        self.bodies = bodies
    }

    /// A body that cannot be held is unreadable, and is still forwarded. Throws for a request that is broken, and
    /// for want of room, which must not turn into a verdict.
    func read(_ context: RequestContext, on route: Route, countingRuns: Bool) async throws(Failure) -> GraphQLReading {

        var body = Bytes()
        if context.bringsBody || !["GET", "HEAD"].contains(context.request.method) {
            do { body = try await bodies.wholeBody(of: context) } catch {
                let isRefused =
                    error.kind == .overload && route.requirements.areEnforced(under: context.relaxation)
                guard error.kind != .brokenRequest, !isRefused else { throw error }
                // Behind another proxy nothing streams through the gateway.
                if error.code == .bodyTooLarge, context.source == .client, UploadCheck.applies(to: context.request),
                    let reading = try await readLargeUpload(context, on: route, countingRuns: countingRuns)
                {
                    return reading
                }
                return .unreadable(error.detail)
            }
        }
        return GraphQLRequest.read(
            context.request, body: body, persisted: persisted.documents(of: route), recent: countingRuns ? recent : nil)
    }

    /// Clients send the document first, so the size of a file need not change which rules apply.
    private func readLargeUpload(_ context: RequestContext, on route: Route, countingRuns: Bool) async throws(Failure)
        -> GraphQLReading?
    {
        let isEnforced = route.requirements.areEnforced(under: context.relaxation)
        let start: Bytes
        do { start = try await bodies.start(of: context, limit: Self.startOfUpload, isAwaited: true) } catch {
            guard error.kind != .brokenRequest, !isEnforced else { throw error }
            return nil
        }
        guard
            let (reading, check) = GraphQLRequest.read(
                context.request, startOfUpload: start, persisted: persisted.documents(of: route),
                recent: countingRuns ? recent : nil)
        else { return nil }
        if case .rootFields = reading, isEnforced { context.body.require(LateParameterCheck(upload: check)) }
        return reading
    }
}

/// Ends an upload that could name another document after its start has been judged and forwarded.
private struct LateParameterCheck: BodyCheck {
    private static var failure: Failure {
        Failure(.requestMismatch, "late_graphql_part", "expected only files after the start of a large GraphQL upload")
    }

    var upload: UploadCheck

    mutating func add(_ bytes: ByteSlice) throws(Failure) { guard upload.admits(bytes) else { throw Self.failure } }
    mutating func finish() throws(Failure) { guard upload.isComplete else { throw Self.failure } }
}

extension RouteMatch {
    package mutating func addRules(for reading: GraphQLReading) {
        switch reading {
        case .rootFields(let fields, let operations): addRules(for: fields, operations: operations)
        // Where this is judged, the route only observes. Enforcing would ask for the document.
        case .unknownHash(let batch):
            addRules(for: nil, operations: batch ?? 1)
            whyUnread = "a persisted hash is unknown"
        case .unreadable(let why):
            addRules(for: nil, operations: nil)
            whyUnread = why
        }
    }
}

extension GraphQLReading {
    /// What Apollo's and urql's clients take as the request for a document.
    var requestForDocument: Response? {
        guard case .unknownHash(let batch) = self else { return nil }
        let error = JSON.of([
            "message": "PersistedQueryNotFound", "extensions": JSON.of(["code": "PERSISTED_QUERY_NOT_FOUND"]),
        ])
        let answer = JSON.of(["errors": [error]])
        var response = Response(json: batch.map { .array(Array(repeating: answer, count: $0)) } ?? answer)
        response.headers.add("Cache-Control", "no-store")
        return response
    }
}
