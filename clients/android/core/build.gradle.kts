// The Kotlin compiler is run as a program, so the core builds with any Gradle and needs no plugin.
// With -PcompilerJars and -PlibraryJars (class paths), it also needs no Maven repository.
plugins {
    `java-library`
    `maven-publish`
}

val kotlinCompiler: Configuration by configurations.creating
val kotlinLibraries: Configuration by configurations.creating
val standardLibrary = "org.jetbrains.kotlin:kotlin-stdlib:2.1.0"
val coroutines = "org.jetbrains.kotlinx:kotlinx-coroutines-core-jvm:1.8.0"

dependencies {
    kotlinCompiler("org.jetbrains.kotlin:kotlin-compiler-embeddable:2.3.20")
    // Compiled against OkHttp 3, whose binary interface 4 and 5 keep. Apps get at least the version under `api`.
    kotlinLibraries("com.squareup.okhttp3:okhttp:3.13.1")
    kotlinLibraries(standardLibrary)
    kotlinLibraries(coroutines)
    api("com.squareup.okhttp3:okhttp:4.12.0")
    api(standardLibrary)
    api(coroutines)
}

fun jars(property: String, otherwise: Configuration): FileCollection =
    providers.gradleProperty(property).orNull?.let { files(it.split(File.pathSeparator)) } ?: otherwise

val kotlinSources = layout.projectDirectory.dir("src/main/kotlin")
val kotlinClasses = layout.buildDirectory.dir("classes/kotlin/main")

val compileKotlin by
    tasks.registering(JavaExec::class) {
        val libraries = jars("libraryJars", kotlinLibraries)
        val sources = kotlinSources.asFile
        val classes = kotlinClasses.get().asFile
        inputs.dir(sources)
        inputs.files(libraries)
        outputs.dir(classes)
        classpath = jars("compilerJars", kotlinCompiler)
        mainClass = "org.jetbrains.kotlin.cli.jvm.K2JVMCompiler"
        jvmArgs("-XX:TieredStopAtLevel=1")
        args(
            "-Werror",
            "-Xexplicit-api=strict",
            "-no-stdlib",
            "-no-reflect",
            "-module-name",
            "attestgate",
            "-d",
            classes,
            sources,
        )
        args("-language-version", "2.1", "-api-version", "2.1", "-jvm-target", "1.8", "-jvm-default=enable")
        argumentProviders.add(CommandLineArgumentProvider { listOf("-classpath", libraries.asPath) })
        doFirst { classes.deleteRecursively() }
    }

java {
    sourceCompatibility = JavaVersion.VERSION_1_8
    targetCompatibility = JavaVersion.VERSION_1_8
    withSourcesJar()
}

sourceSets.main {
    (output.classesDirs as ConfigurableFileCollection).from(files(kotlinClasses).builtBy(compileKotlin))
    // There is no Java here, so nothing has to be fetched for it.
    compileClasspath = files()
}

tasks.named<Jar>("sourcesJar") { from(kotlinSources) }

publishing.publications.create<MavenPublication>("core") { from(components["java"]) }
