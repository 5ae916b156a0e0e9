plugins {
    id("com.android.library")
    kotlin("android")
}

android {
    namespace = "attestgate.android"
    compileSdk = 35
    // Key attestation begins with Android 7.
    defaultConfig.minSdk = 24
}

kotlin {
    explicitApi()
    jvmToolchain(17)
}

dependencies {
    api(project(":core"))
    implementation("com.google.android.play:integrity:1.6.0")
}
