subprojects {
    group = "attestgate"
    version = "0.2.0"
}
