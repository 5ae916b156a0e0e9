pluginManagement.repositories {
    google()
    mavenCentral()
}

dependencyResolutionManagement.repositories {
    // Written by `scripts/client-package clients/samples/android/attestgate maven`.
    maven(uri("attestgate"))
    google()
    mavenCentral()
}

rootProject.name = "sample"
