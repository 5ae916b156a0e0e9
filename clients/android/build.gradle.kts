// Builds attestgate:core and attestgate:android. The Kotlin compiler is run as a program, and the library has no
// resources, so this needs no plugin of Kotlin's or Android's.
//   -Ptarget=URL  where `publish` writes. A server's login is in the properties targetUsername and targetPassword
//   -Pmirror=URL  a repository to use in place of Google's and Maven Central
//   -PcoreOnly    leaves out attestgate:android, which needs the Android SDK
//   -Pstrict      fails on a warning
plugins {
    base
    `maven-publish`
}

group = "attestgate"

version = file("../../VERSION").readText().trim()

fun option(name: String): String? = providers.gradleProperty(name).orNull

// The oldest versions that an app may have, so that nothing newer is called.
val kotlinVersion = "2.0.20"
val standardLibrary = "org.jetbrains.kotlin:kotlin-stdlib:$kotlinVersion"
val coroutines = "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.6.4"
val okHttp = "com.squareup.okhttp3:okhttp:4.12.0"
val playIntegrity = "com.google.android.play:integrity:1.6.0"

// The Keystore has elliptic-curve keys from Android 6, and attests them from Android 7.
val minimumSdk = 23
val compileSdk = 35

repositories {
    option("mirror")?.let { maven(uri(it)) }
        ?: run {
            mavenCentral()
            google()
        }
    // Every file is named below, so no POM decides what is fetched.
    withType<MavenArtifactRepository>().configureEach { metadataSources { artifact() } }
}

fun fetch(type: String, vararg modules: String): FileCollection =
    configurations.detachedConfiguration(*modules.map { dependencies.create("$it@$type") }.toTypedArray())

// The oldest Kotlin does not run on a JDK from 25 on. There a newer one writes code for the oldest.
val isNewJdk = JavaVersion.current().majorVersion.toInt() >= 25
val compilerVersion = if (isNewJdk) "2.3.20" else kotlinVersion
val compiler =
    fetch(
        "jar",
        "org.jetbrains.kotlin:kotlin-compiler:$compilerVersion",
        "org.jetbrains.kotlin:kotlin-reflect:$compilerVersion",
        "org.jetbrains.kotlin:kotlin-script-runtime:$compilerVersion",
        "org.jetbrains.kotlin:kotlin-stdlib:$compilerVersion",
        "org.jetbrains.intellij.deps:trove4j:1.0.20200330",
        "org.jetbrains:annotations:13.0",
        if (isNewJdk) "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.8.0" else coroutines,
    )
val libraries = fetch("jar", standardLibrary, coroutines, okHttp, "com.squareup.okio:okio-jvm:3.6.0")

/** Compiles the folder [module] into a JAR. */
fun compile(module: String, against: FileCollection): TaskProvider<Jar> {
    val sources = file("$module/src/main/kotlin")
    val classes = layout.buildDirectory.dir("classes/$module").get().asFile
    val compilation =
        tasks.register<JavaExec>("${module}Classes") {
            inputs.dir(sources)
            inputs.files(against)
            outputs.dir(classes)
            classpath = compiler
            mainClass = "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler"
            jvmArgs("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
            args("-language-version", "2.0", "-api-version", "2.0", "-Xsuppress-version-warnings")
            args("-Xexplicit-api=strict", "-Xjdk-release=1.8")
            args(if (isNewJdk) "-jvm-default=enable" else "-Xjvm-default=all-compatibility")
            args("-no-stdlib", "-no-reflect", "-module-name", "attestgate-$module", "-d", classes, sources)
            if (option("strict") != null) args("-Werror")
            argumentProviders.add(CommandLineArgumentProvider { listOf("-classpath", against.asPath) })
            doFirst { classes.deleteRecursively() }
        }
    return tasks.register<Jar>("${module}Jar") {
        archiveBaseName = module
        from(compilation, "$module/src/main/resources")
    }
}

/** [needs] gives each dependency's scope. */
fun publish(module: String, type: String, archive: TaskProvider<out Zip>, summary: String, needs: Map<String, String>) {
    val sources =
        tasks.register<Jar>("${module}Sources") {
            archiveBaseName = module
            archiveClassifier = "sources"
            from("$module/src/main/kotlin")
        }
    publishing.publications.create<MavenPublication>(module) {
        artifactId = module
        artifact(archive)
        artifact(sources)
        pom.packaging = type
        pom.name = "attestgate $module"
        pom.description = summary
        pom.licenses { license { name = "Apache-2.0" } }
        pom.withXml {
            val list = asNode().appendNode("dependencies")
            for ((coordinates, scope) in needs) {
                val dependency = list.appendNode("dependency")
                val values = coordinates.split(":") + scope
                for ((tag, value) in listOf("groupId", "artifactId", "version", "scope").zip(values)) {
                    dependency.appendNode(tag, value)
                }
            }
        }
    }
}

/** The oldest installed platform that will do. */
fun androidJar(): File {
    val home = System.getProperty("user.home")
    val sdk =
        System.getenv("ANDROID_HOME")
            ?: System.getenv("ANDROID_SDK_ROOT")
            ?: listOf("$home/Library/Android/sdk", "$home/Android/Sdk").find { File(it).isDirectory }
    return sdk?.let { File(it, "platforms").listFiles() }
        .orEmpty()
        .filter { (it.name.removePrefix("android-").takeWhile(Char::isDigit).toIntOrNull() ?: 0) >= compileSdk }
        .map { it.resolve("android.jar") }
        .filter(File::isFile)
        .minOrNull()
        ?: throw GradleException(
            "attestgate:android needs the Android SDK with platform $compileSdk or later, and " +
                (sdk?.let { "$it has none" } ?: "ANDROID_HOME is not set") +
                ". For attestgate:core alone, set ORG_GRADLE_PROJECT_coreOnly=1."
        )
}

val core = compile("core", libraries)

publish(
    "core",
    "jar",
    core,
    "The attestgate client for the JVM",
    listOf(okHttp, standardLibrary, coroutines).associateWith { "compile" },
)

if (option("coreOnly") == null) {
    val play =
        fetch(
            "aar",
            playIntegrity,
            "com.google.android.gms:play-services-basement:18.4.0",
            "com.google.android.gms:play-services-tasks:18.2.0",
        )
    val playClasses =
        tasks.register<Sync>("playClasses") {
            from(provider { play.map(::zipTree) }) { include("classes.jar") }
            var count = 0
            eachFile { name = "${count++}.jar" }
            into(layout.buildDirectory.dir("play"))
        }
    val classes = compile("android", libraries + files(core, androidJar()) + files(playClasses).asFileTree)
    val aar =
        tasks.register<Zip>("androidAar") {
            archiveBaseName = "android"
            archiveExtension = "aar"
            from(classes) { rename { "classes.jar" } }
            from("core/src/main/resources/META-INF/proguard/attestgate.pro") { rename { "proguard.txt" } }
            from(resources.text.fromString("")) { rename { "R.txt" } }
            // Android's plugin, which builds the same sources for React Native and Flutter, refuses these in a source.
            val additions = """ package="attestgate.android"><uses-sdk android:minSdkVersion="$minimumSdk" />"""
            inputs.property("additions", additions)
            from("android/src/main/AndroidManifest.xml") {
                filter { line: String ->
                    if (line.startsWith("<manifest")) line.removeSuffix(">") + additions else line
                }
            }
        }
    publish(
        "android",
        "aar",
        aar,
        "The attestgate client for Android's Keystore and Play Integrity",
        mapOf("attestgate:core:$version" to "compile", playIntegrity to "runtime"),
    )
}

option("target")?.let { target ->
    publishing.repositories.maven(uri(target)) {
        name = "target"
        if (url.scheme != "file") credentials(PasswordCredentials::class)
    }
}
