// swift-tools-version: 6.2
// An app on the client-only package, with modules of its own whose names clash with the gateway's and the client's.
import PackageDescription

let package = Package(
    name: "App",
    dependencies: [
        .package(
            url: Context.environment["CLIENT_PACKAGE_URL"]!, from: Version(Context.environment["CLIENT_VERSION"]!)!)
    ],
    targets: [
        .target(name: "Store"),
        // The test writes the manual's examples here.
        .target(name: "QuickStart", dependencies: [.product(name: "AttestGateKit", package: "attestgate-swift")]),
        .target(name: "Transport"),
        .target(name: "SwiftUI"),
        .target(name: "Alamofire"),
        .target(
            name: "App",
            dependencies: [
                "Store", "Transport", "SwiftUI", "Alamofire",
                .product(name: "AttestGateKit", package: "attestgate-swift"),
            ]),
    ]
)
