<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <application
        android:name=".SampleApp"
        android:allowBackup="false"
        android:label="attestgate sample"
        android:theme="@android:style/Theme.DeviceDefault.Light.NoActionBar">
        <activity android:name=".MainActivity" android:exported="true">
            <intent-filter>
                <action android:name="android.intent.action.MAIN" />
                <category android:name="android.intent.category.LAUNCHER" />
            </intent-filter>
        </activity>
    </application>
</manifest>
