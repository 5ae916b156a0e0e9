// From the repository's root, once this applicationId and the constants in SampleApp.kt are yours:
//   scripts/client-package clients/samples/android/attestgate maven
//   clients/android/gradlew -p clients/samples/android installDebug
plugins { id("com.android.application") version "9.0.0" }

android {
    namespace = "attestgate.sample"
    compileSdk = 35
    defaultConfig {
        // The package that the policy names.
        applicationId = "com.example.shop"
        minSdk = 23
        targetSdk = 35
        versionCode = 1
    }
}

dependencies { implementation("attestgate:android:" + file("../../../VERSION").readText().trim()) }
