// swift-tools-version: 6.2
// Two apps on the client-only package, with modules of their own whose names clash with the gateway's and the client's.
import PackageDescription

let own: [Target.Dependency] = ["Store", "Transport"]

let package = Package(
    name: "Apps",
    dependencies: [.package(url: Context.environment["CLIENT_PACKAGE_URL"] ?? "", branch: "main")],
    targets: [
        .target(name: "Store"),
        .target(name: "Transport"),
        .target(name: "SwiftUI"),
        .target(name: "Alamofire"),
        .target(name: "ReleasedApp", dependencies: own + [.product(name: "AttestGateClient", package: "attestgate")]),
        .target(
            name: "NewApp",
            dependencies: own + ["SwiftUI", "Alamofire", .product(name: "AttestGateKit", package: "attestgate")]),
    ]
)
