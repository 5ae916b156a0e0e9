Pod::Spec.new do |spec|
  spec.name = 'AttestGateExpo'
  spec.version = '0.3.0'
  spec.summary = 'The attestgate client for React Native'
  spec.author = 'The attestgate project'
  spec.license = 'Apache-2.0'
  spec.homepage = 'https://docs.expo.dev/modules/'
  spec.source = { git: '' }
  spec.platforms = { ios: '15.1' }
  spec.swift_version = '6.0'
  spec.static_framework = true
  spec.dependency 'ExpoModulesCore'
  spec.source_files = '**/*.swift'
  spec.resource_bundles = { 'AttestGateExpo_privacy' => 'AttestGateKit/PrivacyInfo.xcprivacy' }
  spec.pod_target_xcconfig = {
    'DEFINES_MODULE' => 'YES',
    'OTHER_SWIFT_FLAGS' => '$(inherited) -enable-upcoming-feature NonisolatedNonsendingByDefault'
  }
end
