plugins {
    id("com.android.library")
    kotlin("android")
    `maven-publish`
}

android {
    namespace = "attestgate.android"
    compileSdk = 35
    // The Keystore has elliptic-curve keys from Android 6, and attests them from Android 7.
    defaultConfig.minSdk = 23
    defaultConfig.consumerProguardFiles("../core/src/main/resources/META-INF/proguard/attestgate.pro")
    publishing.singleVariant("release") { withSourcesJar() }
}

kotlin {
    explicitApi()
    jvmToolchain(17)
}

dependencies {
    api(project(":core"))
    implementation("com.google.android.play:integrity:1.6.0")
}

afterEvaluate { publishing.publications.create<MavenPublication>("android") { from(components["release"]) } }
