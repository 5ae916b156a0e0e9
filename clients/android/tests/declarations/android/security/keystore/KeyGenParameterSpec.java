// Only what the client calls, for type checking without the SDK.
package android.security.keystore;

import java.security.spec.AlgorithmParameterSpec;

public final class KeyGenParameterSpec implements AlgorithmParameterSpec {
    public static final class Builder {
        public Builder(String keystoreAlias, int purposes) {}
        public native Builder setAlgorithmParameterSpec(AlgorithmParameterSpec spec);
        public native Builder setDigests(String... digests);
        public native Builder setBlockModes(String... blockModes);
        public native Builder setEncryptionPaddings(String... paddings);
        public native Builder setAttestationChallenge(byte[] attestationChallenge);
        public native Builder setIsStrongBoxBacked(boolean isStrongBoxBacked);
        public native Builder setDevicePropertiesAttestationIncluded(boolean devicePropertiesAttestationIncluded);
        public native KeyGenParameterSpec build();
    }
}
