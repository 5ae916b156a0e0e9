// swift-tools-version: 6.2
import PackageDescription

let settings: [SwiftSetting] = [.enableUpcomingFeature("NonisolatedNonsendingByDefault")]

// Debian's hiredis needs no flags, and its pkg-config file has one that SwiftPM warns about in every build.
#if os(Linux)
    let hiredisPkgConfig: String? = nil
#else
    let hiredisPkgConfig: String? = "hiredis"
#endif

func system(_ name: String, pkgConfig: String?, apt: String, brew: String) -> Target {
    .systemLibrary(
        name: name, path: "Sources/System/\(name)", pkgConfig: pkgConfig, providers: [.apt([apt]), .brew([brew])])
}

func module(_ name: String, _ dependencies: [Target.Dependency]) -> Target {
    .target(name: name, dependencies: dependencies, swiftSettings: settings)
}

// A target is rebuilt only when a dependency that it names has changed, and stale code misreads a changed type.
// So each one names every module beneath it that is built here.
let core: [Target.Dependency] = ["Primitives", "Policy", "Store", "Net", "CHeap", "HTTP", "GraphQL"]
let libraries: [Target.Dependency] = core + ["AppAttest", "PlayIntegrity", "KeyAttestation"]
let server: [Target.Dependency] = libraries + ["Gateway", "Abuse", "Platforms", "Telemetry", "Operations"]
let product: [Target.Dependency] = server + ["Server", "Simulator"]

let package = Package(
    name: "attestgate",
    platforms: [.macOS(.v15), .iOS(.v16)],
    products: [
        .executable(name: "attestgate", targets: ["attestgate"]),
        .library(name: "AttestGateKit", targets: ["AttestGateKit"]),
        .library(name: "AppAttest", targets: ["AppAttest"]),
        .library(name: "PlayIntegrity", targets: ["PlayIntegrity"]),
        .library(name: "KeyAttestation", targets: ["KeyAttestation"]),
    ],
    targets: [
        .systemLibrary(name: "CPOSIX", path: "Sources/System/CPOSIX"),
        .target(name: "CHeap", path: "Sources/System/CHeap"),
        system("COpenSSL", pkgConfig: "libcrypto", apt: "libssl-dev", brew: "openssl@3"),
        system("CTLS", pkgConfig: "libssl", apt: "libssl-dev", brew: "openssl@3"),
        system("CUV", pkgConfig: "libuv", apt: "libuv1-dev", brew: "libuv"),
        .systemLibrary(name: "CUring", path: "Sources/System/CUring", providers: [.apt(["liburing-dev"])]),
        system("CCurl", pkgConfig: "libcurl", apt: "libcurl4-openssl-dev", brew: "curl"),
        system("CHiredis", pkgConfig: hiredisPkgConfig, apt: "libhiredis-dev", brew: "hiredis"),
        system("CNghttp2", pkgConfig: "libnghttp2", apt: "libnghttp2-dev", brew: "libnghttp2"),
        system("CYAML", pkgConfig: "yaml-0.1", apt: "libyaml-dev", brew: "libyaml"),
        system("CSQLite", pkgConfig: "sqlite3", apt: "libsqlite3-dev", brew: "sqlite"),

        .target(name: "AttestGateKit", resources: [.copy("PrivacyInfo.xcprivacy")], swiftSettings: settings),
        .target(
            name: "Primitives", dependencies: ["COpenSSL", "CPOSIX"], swiftSettings: settings,
            linkerSettings: [.linkedLibrary("iconv", .when(platforms: [.macOS]))]),
        module("AppAttest", ["Primitives"]),
        module("PlayIntegrity", ["Primitives"]),
        module("KeyAttestation", ["Primitives"]),
        module(
            "Net",
            ["Primitives", "CPOSIX", "CUV", "CTLS", .byName(name: "CUring", condition: .when(platforms: [.linux]))]),
        module("HTTP", ["Primitives", "Net", "CHeap", "CNghttp2"]),
        module("GraphQL", ["Primitives", "Net", "CHeap", "HTTP"]),
        module("Store", ["Primitives", "Net", "CHiredis", "CSQLite"]),
        module("Policy", ["Primitives", "CYAML"]),
        module("Gateway", core),
        module("Platforms", libraries + ["Gateway"]),
        module("Telemetry", core + ["Gateway"]),
        module("Abuse", core + ["Gateway"]),
        module("Operations", libraries + ["Gateway", "Abuse", "Platforms", "Telemetry"]),
        .target(
            name: "Server",
            dependencies: server + ["CCurl"],
            resources: [
                "dashboard.html", "dashboard.css", "dashboard.js", "address.js", "breakdowns.js", "elements.js",
                "impact.js", "fleet.js",
                "support.js",
                "replicas.js", "abuse.css", "abuse.js", "abuse-blocks.js", "abuse-chart.js", "abuse-finding.js",
                "abuse-links.js", "abuse-signals.js",
            ].map { .embedInCode("Console/Dashboard/" + $0) },
            swiftSettings: settings),
        module("Simulator", ["Primitives", "Net", "CHeap", "HTTP"]),
        .executableTarget(
            name: "attestgate", dependencies: product + ["CPOSIX"], swiftSettings: settings),

        .target(
            name: "TestSupport", dependencies: product, path: "Tests/TestSupport",
            swiftSettings: settings),
        .target(
            name: "FuzzTargets", dependencies: product, path: "Tests/FuzzTargets",
            swiftSettings: settings),
        .executableTarget(
            name: "ClientDriver", dependencies: ["AttestGateKit", "Primitives", "Net", "CHeap", "HTTP", "Simulator"],
            path: "Tests/ClientDriver", swiftSettings: settings),
        .testTarget(
            name: "ClientTests", dependencies: product + ["AttestGateKit", "TestSupport"],
            swiftSettings: settings),
        .testTarget(
            name: "LibraryTests", dependencies: product + ["TestSupport", "FuzzTargets"], swiftSettings: settings),
        .testTarget(name: "GatewayTests", dependencies: product + ["TestSupport"], swiftSettings: settings),
    ]
)

// It links only with libFuzzer, which scripts/fuzz asks for.
if Context.environment["ATTESTGATE_FUZZ"] != nil {
    package.targets.append(
        .executableTarget(
            name: "Fuzzer", dependencies: product + ["FuzzTargets"], path: "Tests/Fuzzer", swiftSettings: settings))
}
