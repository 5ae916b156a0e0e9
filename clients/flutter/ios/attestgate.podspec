Pod::Spec.new do |spec|
  spec.name = 'attestgate'
  spec.version = '0.3.0'
  spec.summary = 'The attestgate client for Flutter'
  spec.author = 'The attestgate project'
  spec.license = 'Apache-2.0'
  spec.homepage = 'https://docs.flutter.dev/packages-and-plugins'
  spec.source = { path: '.' }
  spec.platform = :ios, '13.0'
  spec.swift_version = '6.0'
  spec.dependency 'Flutter'
  spec.source_files = 'attestgate/Sources/**/*.swift'
  spec.resource_bundles = { 'attestgate_privacy' => 'attestgate/Sources/attestgate/AttestGateKit/PrivacyInfo.xcprivacy' }
  spec.pod_target_xcconfig = {
    'DEFINES_MODULE' => 'YES',
    'OTHER_SWIFT_FLAGS' => '$(inherited) -enable-upcoming-feature NonisolatedNonsendingByDefault'
  }
end
