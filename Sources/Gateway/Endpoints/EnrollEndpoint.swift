import HTTP
import Policy

package struct EnrollEndpoint: PathEndpoint {
    package let path: String = "/attest/v1/enroll"
    private let bodies: BodyReader
    private let limits: EndpointLimits
    private let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let devices: DeviceChecks
    private let steps: SessionSteps

    package init(
        bodies: BodyReader, limits: EndpointLimits, platforms: PlatformAdapters, installs: InstallRepository,
        devices: DeviceChecks, steps: SessionSteps
    ) {
        self.devices = devices
        self.bodies = bodies
        self.limits = limits
        self.platforms = platforms
        self.installs = installs
        self.steps = steps
    }

    /// The app that an enrolment is most likely for, should it be refused.
    private static func app(namedBy fields: RequestFields, on platform: Platform, in policy: Policy) -> String? {
        let apps = policy.apps.filter { $0.releases.contains { $0.platform == platform } }
        if let package = try? fields.optionalText("package") {
            return apps.first { $0.android?.package == package }?.name
        }
        if let name = try? fields.optionalText("app") { return policy.app(named: name)?.name }
        return apps.count == 1 ? apps[0].name : nil
    }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let fields = try await RequestFields(of: context, using: bodies)
        let adapter = try platforms.adapter(named: fields.text("platform"))
        record.claimedPlatform = adapter.platform
        let device = adapter.statedDevice(inEnrolment: fields)
        record.claimedDevice = DeviceLabel(device, trust: .anyone)
        record.claimedApp = Self.app(namedBy: fields, on: adapter.platform, in: context.snapshot.policy)
        let isUnattested = adapter.platform == .unattested
        if !isUnattested { try await limits.chargeUnproven(context) }
        let proof: Proof
        let pending: Pending<Enrolment>
        do throws(Failure) {
            let (proved, binding) = try steps.verifyProof(of: context, for: .enroll)
            proof = proved
            pending = try await adapter.verify(enrolment: fields, binding: binding, context, note: &record.note)
            if isUnattested {
                try await steps.spend(withoutEvidence: binding.challenge, context)
            } else {
                try await steps.spend(proof, and: binding.challenge)
            }
        } catch {
            // Only a sound one is kept apart from its address's limit.
            if isUnattested, error.code != .rateLimited, error.kind != .outage {
                try await limits.chargeUnproven(context)
            }
            throw error
        }

        try steps.screen(enrolmentOf: pending.soFar?.install, context)
        var enrolment = try await pending.confirm()
        record.note = enrolment.fresh.note ?? record.note
        try await devices.check(&enrolment, fields, proof, at: context.now, &record)
        try await steps.count(&enrolment, context)
        if !isUnattested { limits.noteEnrolled(context) }
        enrolment.install.sessionKey = proof.key.thumbprint
        enrolment.install.noteVersion(statedAs: proof.appVersion, beside: enrolment.fresh)
        enrolment.install.note(device, beside: enrolment.fresh)
        let install = try await installs.add(enrolment, at: context.now)
        let withoutVerdict = adapter.lacksVerdict(enrolment.fresh, of: install)
        let token = try await steps.issueToken(to: install, by: proof, withoutVerdict: withoutVerdict, context, &record)
        return Response(reply: token.json)
    }
}
