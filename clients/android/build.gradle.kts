subprojects {
    group = "attestgate"
    version = rootDir.resolve("../../VERSION").readText().trim()
}
