rootProject.name = "attestgate"
