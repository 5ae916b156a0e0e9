pluginManagement {
    repositories {
        google()
        gradlePluginPortal()
    }
    // Only the Android module needs these. An app that uses the published artifacts never sees them.
    plugins {
        id("com.android.library") version providers.gradleProperty("androidPluginVersion").getOrElse("8.7.3")
        kotlin("android") version providers.gradleProperty("kotlinPluginVersion").getOrElse("2.1.0")
    }
}

dependencyResolutionManagement {
    repositories {
        google()
        mavenCentral()
    }
}

rootProject.name = "attestgate"

include(":core")

if (!providers.gradleProperty("coreOnly").isPresent) include(":android")
