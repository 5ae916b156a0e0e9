@_exported import Primitives

/// A Play Integrity verdict, in Google's spelling. Values are strings, because Google adds new ones without notice.
public struct Verdict: Equatable, Sendable {
    /// The three bits that an app may keep per device, and the month (`YYYYMM`) in which each was set.
    public struct DeviceRecall: Equatable, Sendable {
        /// The first, second and third bit; nil where Google gives none.
        public let bits: [Bool?]
        /// The month of each bit, in the same order.
        public let writeMonths: [Int?]
    }

    /// What the app said its package was. It can be spoofed, so it proves nothing alone.
    public let requestPackageName: String
    /// Of a classic request.
    public let nonce: Bytes?
    /// Of a standard request.
    public let requestHash: String?
    /// When the token was requested, by Google's clock.
    public let timestamp: Timestamp

    /// `PLAY_RECOGNIZED`, `UNRECOGNIZED_VERSION` or `UNEVALUATED`.
    public let appRecognition: String?
    /// The package as Google found it. Nil when the app was not evaluated.
    public let packageName: String?
    /// SHA-256 digests of the app's signing certificates. Empty when the app was not evaluated.
    public let certificateDigests: [Bytes]
    /// The app's version code. Nil when the app was not evaluated.
    public let versionCode: Int?

    /// Empty when the device earned no label.
    public let deviceLabels: [String]
    /// The device's Android API level, if the app has opted in to device attributes.
    public let sdkVersion: Int?
    /// How many tokens the app asked for on this device in the last hour, from `LEVEL_1` to `LEVEL_4`.
    public let deviceActivity: String?
    /// Nil unless the app has opted in to device recall.
    public let deviceRecall: DeviceRecall?

    /// `LICENSED`, `UNLICENSED` or `UNEVALUATED`: whether the user got the app from Play.
    public let licensing: String?
    /// Google's level for the activity of the user's account, such as `UNUSUAL`.
    public let accountActivity: String?

    /// Kinds of other apps on the device, such as `UNKNOWN_CAPTURING`.
    public let appsDetected: [String]
    /// What Play Protect found, such as `NO_ISSUES` or `HIGH_RISK`.
    public let playProtect: String?
    /// How likely a false location is, such as `LOW_RISK_DEVICE`.
    public let locationSpoofingRisk: [String]

    /// Play Console dictated this verdict for a tester's account.
    public let isTestingResponse: Bool

    /// Reads a verdict, bare or as `decodeIntegrityToken` wraps it. It is only as true as its source.
    public init(json: Bytes) throws(PlayIntegrityRejection) {
        try self.init(PlayIntegrityRejection.reading { try JSON(parsing: json) })
    }

    init(_ json: JSON) throws(PlayIntegrityRejection) {
        let top = json["tokenPayloadExternal"] == .null ? json : json["tokenPayloadExternal"]
        let request = top["requestDetails"]
        let app = top["appIntegrity"]
        let device = top["deviceIntegrity"]
        guard let package = request["requestPackageName"].string, let time = request["timestampMillis"].looseInt
        else { throw .malformed("the verdict has no request details") }
        requestPackageName = package
        timestamp = Timestamp(milliseconds: time)
        nonce = request["nonce"].string?.base64Decoded
        requestHash = request["requestHash"].string

        appRecognition = app["appRecognitionVerdict"].string
        packageName = app["packageName"].string
        certificateDigests = app["certificateSha256Digest"].strings.map { $0.base64Decoded ?? [] }
        versionCode = app["versionCode"].looseInt

        deviceLabels = device["deviceRecognitionVerdict"].strings
        sdkVersion = device["deviceAttributes"]["sdkVersion"].looseInt
        deviceActivity = device["recentDeviceActivity"]["deviceActivityLevel"].string
        let recall = device["deviceRecall"]
        let places = ["First", "Second", "Third"]
        deviceRecall = recall.members.map { _ in
            DeviceRecall(
                bits: places.map { recall["values"]["bit" + $0].bool },
                writeMonths: places.map { recall["writeDates"]["yyyymm" + $0].looseInt })
        }

        licensing = top["accountDetails"]["appLicensingVerdict"].string
        accountActivity = top["accountDetails"]["accountActivity"]["activityLevel"].string
        let environment = top["environmentDetails"]
        appsDetected = environment["appAccessRiskVerdict"]["appsDetected"].strings
        playProtect = environment["playProtectVerdict"].string
        locationSpoofingRisk = environment["locationSpoofingRiskVerdict"].strings
        isTestingResponse = top["testingDetails"]["isTestingResponse"].bool ?? false
    }
}
