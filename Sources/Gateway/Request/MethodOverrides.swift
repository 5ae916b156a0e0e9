import HTTP
import Policy
import Primitives

/// What a request names beside its own method, host and path, which some frameworks obey.
extension RequestHead {
    /// No client needs more, and each one multiplies the work of routing.
    private static let maximumOverrideBytes: Int = 64

    var isPost: Bool { method.withSpan { $0.equalsIgnoringCase("post") } }

    /// From the three usual headers, and from `_method` in the query, which frameworks usually obey on a POST alone.
    func methodOverrides(inAnyQuery: Bool = false) throws(Failure) -> [String] {
        var given = headers.values(named: { $0.isMethodOverride })
        if inAnyQuery || isPost { given += queryMethods }
        guard !given.isEmpty else { return [] }
        guard given.reduce(0, { $0 + $1.count + 1 }) <= Self.maximumOverrideBytes else {
            throw Failure(.pathAmbiguous, "method_overrides", "expected at most 64 bytes of method overrides")
        }
        return given.flatMap { $0.text.pieces(",") }
    }

    fileprivate var queryMethods: [ByteSlice] {
        guard target.contains(where: { $0.is("?") }) else { return [] }
        return FormField.all(in: queryString, separators: "&;").filter { MethodField.isName($0.name.slice) }
            .compactMap { $0.value?[...] }
    }

    /// The paths in `X-Original-URL` and its like that are not the request's own.
    func pathOverrides() throws(Failure) -> [ByteSlice] {
        var paths: [ByteSlice] = []
        for value in headers.values(named: { $0.isPathOverride }) {
            let named = RequestHead(method: method, target: HTTPURL(value.text)?.target.slice ?? value)
            guard named.target.isOriginForm, named.queryString.isEmpty || named.queryString == queryString else {
                throw Failure(.requestMalformed, "path_override", "a header names no path, or another query")
            }
            if named.path != path { paths.append(named.path) }
        }
        return paths
    }

    /// Those in `X-Forwarded-Host` and `Forwarded`.
    var forwardedHosts: [ByteSlice] {
        headers.values("x-forwarded-host").flatMap { $0.split { $0.is(",") } }.map(\.trimmed) + forwarded("host=")
    }

    /// The values of one of the parameters of `Forwarded`, the nearest hop's last.
    func forwarded(_ parameter: StaticString) -> [ByteSlice] {
        headers.values("forwarded").flatMap { $0.split { $0.is(",") || $0.is(";") } }.map(\.trimmed)
            .filter { $0.startsIgnoringCase(with: parameter) }
            .map { $0.dropFirst(parameter.utf8CodeUnitCount).filter { !$0.is("\"") } }
    }
}

extension RequestContext {
    /// Whether a part of the request that its credentials leave out names another method.
    func overridesMethod(outside coverage: Judge.Coverage) -> Bool {
        var named = request.headers.values(named: { $0.isMethodOverride }).map(\.text)
        if coverage < .target, request.isPost { named += request.queryMethods.map(\.text) }
        if coverage < .body { named += methodsInBody.named }
        return named.contains { !$0.isEmpty && $0.uppercased() != request.method }
    }
}

extension RouteTable {
    /// For a request from a client itself, with all of its body.
    package func match(_ request: borrowing RequestHead, body: Bytes = []) throws(Failure) -> RouteMatch {
        var overrides = Overrides(methods: try request.methodOverrides())
        if request.isPost, !body.isEmpty, var scanner = MethodScanner(for: request.headers) {
            scanner.add(body[...])
            scanner.finish()
            overrides.methods += scanner.found.named
            overrides.mayNameAnyMethod = scanner.found.isUnknown
        }
        return try match(request, overrides: overrides, under: nil)
    }

    /// With all that is known of the request by now.
    package func match(_ context: RequestContext) throws(Failure) -> RouteMatch {
        try match(context, bodyNaming: context.methodsInBody)
    }

    func match(_ context: RequestContext, bodyNaming inBody: BodyMethods) throws(Failure) -> RouteMatch {
        var overrides = Overrides(methods: try context.request.methodOverrides())
        if !inBody.named.isEmpty { overrides.methods += inBody.named }
        overrides.mayNameAnyMethod = inBody.isUnknown
        // A proxy may pass on what its client wrote. From anyone else these headers are removed.
        if context.isFromTrustedProxy {
            if dependsOnHost { overrides.hosts = context.request.forwardedHosts }
            do { overrides.paths = try context.request.pathOverrides() } catch {
                return try observed(context.request, despite: error, under: context.relaxation)
            }
        }
        return try match(context.request, overrides: overrides, under: context.relaxation)
    }

    private func match(_ request: borrowing RequestHead, overrides: Overrides, under relaxation: Relaxation?)
        throws(Failure) -> RouteMatch
    {
        switch match(method: request.method, overrides: overrides, host: request.host, path: request.path) {
        case .route(let route): return RouteMatch(route)
        case .several(let route, let others): return RouteMatch(route, others: others)
        case .ambiguous(let why):
            return try observed(request, despite: Failure(.pathAmbiguous, "readings_differ", why), under: relaxation)
        case .none: throw Failure(.noRoute, "no_route", "expected a method, host and path that some route matches")
        }
    }

    private func observed(_ request: borrowing RequestHead, despite failure: Failure, under relaxation: Relaxation?)
        throws(Failure) -> RouteMatch
    {
        guard let route = catchAllWhileObserving(method: request.method, host: request.host, under: relaxation) else {
            throw failure
        }
        return RouteMatch(route, fault: failure)
    }
}
