import SwiftUI
import UIKit

@main struct SampleApp: App {
    var body: some Scene { WindowGroup { ChecksView() } }
}

struct ChecksView: View {
    @AppStorage("address") private var address: String = ""
    @State private var checks: Checks?
    @State private var results: [Check: String] = [:]

    var body: some View {
        Form {
            Section("A URL behind the gateway that answers GET") {
                TextField("https://api.example.com/items", text: $address)
                    .keyboardType(.URL).textInputAutocapitalization(.never).disabled(checks != nil)
            }
            ForEach(Check.allCases, id: \.self) { check in
                Section {
                    Button(check.rawValue) { Task { await run(check) } }
                    Text(results[check] ?? "Not run").textSelection(.enabled)
                }
            }
        }
    }

    private func run(_ check: Check) async {
        checks = checks ?? Checks(address: address) { !UIApplication.shared.isProtectedDataAvailable }
        results[check] = "Running"
        let background = UIApplication.shared.beginBackgroundTask()
        results[check] = await checks?.run(check) ?? "Enter an https URL first"
        UIApplication.shared.endBackgroundTask(background)
    }
}
