plugins { kotlin("jvm") }

kotlin {
    explicitApi()
    jvmToolchain(17)
}

dependencies {
    // Compiled against the oldest version, whose binary interface OkHttp 4 and 5 keep. An app's newer one wins.
    api("com.squareup.okhttp3:okhttp:3.13.1")
    api("org.jetbrains.kotlinx:kotlinx-coroutines-core:1.8.0")
}
