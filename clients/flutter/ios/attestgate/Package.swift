// swift-tools-version: 6.2
import PackageDescription

let package = Package(
    name: "attestgate",
    platforms: [.iOS(.v13)],
    products: [.library(name: "attestgate", targets: ["attestgate"])],
    // Flutter writes this package beside its plugins.
    dependencies: [.package(name: "FlutterFramework", path: "../FlutterFramework")],
    targets: [
        .target(
            name: "attestgate", dependencies: [.product(name: "FlutterFramework", package: "FlutterFramework")],
            resources: [.copy("AttestGateKit/PrivacyInfo.xcprivacy")],
            swiftSettings: [.enableUpcomingFeature("NonisolatedNonsendingByDefault")])
    ]
)
